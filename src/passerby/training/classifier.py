"""The identity classifier on each head. It is used in training only."""

from torch import Tensor, nn
from torch.nn import functional as F

COSINE_SCALE, COSINE_MARGIN = 16, 0.15


class Classifier(nn.Module):
    """`plain` is MHDNet's, `mgn` is MSMG-Net's, and `cosine` is CosFace's additive margin."""

    def __init__(self, width: int, people: int, style: str) -> None:
        super().__init__()
        self.style = style
        self.linear = nn.Linear(width, people, bias=style == "mgn")
        if style == "mgn":
            nn.init.kaiming_normal_(self.linear.weight, mode="fan_out")
            nn.init.zeros_(self.linear.bias)
        else:
            nn.init.normal_(self.linear.weight, std=0.02 if style == "cosine" else 0.001)

    def forward(self, head: Tensor, labels: Tensor) -> Tensor:
        if self.style != "cosine":
            logits: Tensor = self.linear(head)
            return logits.float()
        cosines = F.linear(F.normalize(head, dim=1), F.normalize(self.linear.weight, dim=1)).float()
        return COSINE_SCALE * (cosines - COSINE_MARGIN * F.one_hot(labels, cosines.shape[1]))

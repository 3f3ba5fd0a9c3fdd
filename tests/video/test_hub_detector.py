import footage
import pytest
import torch
import transformers


@pytest.fixture(scope="module")
def detector_folder(tmp_path_factory):
    """D-FINE, small and with random weights."""
    folder = tmp_path_factory.mktemp("detector")
    torch.manual_seed(0)
    backbone = transformers.HGNetV2Config(
        hidden_sizes=[64, 256, 512, 1024],
        stem_channels=[3, 16, 16],
        stage_in_channels=[16, 64, 256, 512],
        stage_mid_channels=[16, 32, 64, 128],
        stage_out_channels=[64, 256, 512, 1024],
        stage_num_blocks=[1, 1, 1, 1],
        stage_numb_of_layers=[1, 1, 1, 1],
        out_features=["stage3", "stage4"],
    )
    config = transformers.DFineConfig(
        backbone_config=backbone,
        id2label={0: "car", 1: "person"},
        encoder_in_channels=[512, 1024],
        feat_strides=[16, 32],
        encode_proj_layers=[1],
        encoder_hidden_dim=32,
        d_model=32,
        decoder_in_channels=[32, 32],
        num_feature_levels=2,
        decoder_n_points=[6, 6],
        decoder_layers=2,
        num_queries=80,  # every anchor, so that rounding cannot change which are chosen
    )
    model = transformers.DFineForObjectDetection(config)
    for head in model.class_embed:
        head.bias.data = torch.tensor([-10.0, 10.0])
    model.save_pretrained(folder)
    transformers.RTDetrImageProcessor(size={"height": 128, "width": 128}).save_pretrained(folder)
    return folder


def test_a_transformers_model_detects(cli, tmp_path, clip, detector_folder):
    video = footage.write_video(tmp_path / "a.mp4", [footage.picture_at(f) for f in range(1, 9)])
    assert cli.json("index", tmp_path / "g", video, "--detector", detector_folder)["added"] > 0
    found = cli.json(
        "detect",
        clip[0],
        "--frame",
        3,
        "--detector",
        detector_folder,
        "--sheet",
        tmp_path / "s.png",
    )
    lefts = [person["box"][0] for person in found]
    assert lefts == sorted(lefts) != []
    assert len(found) == 80  # the 8×8 and 4×4 anchors, each 5% or 10% of the frame
    assert found[0]["box"][::2] == pytest.approx([15, 20], abs=3)
    search = "search", clip[0], "--frame", 3, "--in", tmp_path / "g"
    picked = cli.json(*search, "--pick", 1, "--detector", detector_folder)
    assert picked == cli.json(*search, "--box", str(found[0]["box"]))
    assert "Cannot load the detector" in cli.error(
        "index", tmp_path / "g", clip[0], "--detector", tmp_path
    )

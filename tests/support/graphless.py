"""Training without the ONNX export, which takes longer than a test's training does."""


def skip_export(patch):
    """The folder then has its weights and its manifest, but cannot embed."""
    patch.setattr("passerby.export.folder.to_onnx", lambda _: b"")
    patch.setattr("passerby.export.folder.check_parity", lambda *_: 1.0)

"""A tiled model of ours in MONAI's pipeline: `python run_monai_tiled.py INPUT OUTPUT MODEL`.

It has the model's own network, spacing, window and overlap, and is cropped to the body too.
It runs in fp32, which is MONAI's default.
"""

import sys

import nibabel
import torch
from monai import inferers, transforms

import phnet
from phnet.inference.tiling import OVERLAP


def body(scan: torch.Tensor) -> torch.Tensor:
    """What is thicker than a table top, which would cost further tiles."""
    return -torch.max_pool2d(-scan, 5, 1, 2) > 0.02


if __name__ == "__main__":
    model = phnet.load_model(sys.argv[3])
    recipe, window = model.stage.recipe, model.stage.window
    assert recipe.window_hu
    assert window
    preparation = transforms.Compose(
        [
            transforms.LoadImaged("scan", ensure_channel_first=True),
            transforms.Orientationd("scan", recipe.axes),
            transforms.ScaleIntensityRanged("scan", *recipe.window_hu, 0, 1, clip=True),
            transforms.Spacingd("scan", recipe.spacing_mm),
            transforms.CropForegroundd("scan", "scan", body, margin=5),  # as we have
        ]
    )
    scan = preparation({"scan": sys.argv[1]})["scan"]
    with torch.inference_mode():
        scores = inferers.sliding_window_inference(
            scan[None].as_tensor(), window, 1, model.network, OVERLAP, "gaussian"
        )
    assert isinstance(scores, torch.Tensor)
    labels = scores[0].argmax(dim=0, keepdim=True).float()
    restoration = transforms.Invertd("labels", preparation, "scan", nearest_interp=True)
    labels = restoration({"scan": scan, "labels": scan[:1] * 0 + labels})["labels"]
    nibabel.Nifti1Image(labels[0].byte().numpy(), labels.affine.numpy()).to_filename(sys.argv[2])

"""MONAI's 3 mm whole-body recipe, file to file: `python run_monai.py INPUT OUTPUT CLASSES`.

The weights are random, which does not change the work.
"""

import sys

import nibabel
import torch
from monai import inferers, transforms
from monai.networks.nets import SegResNet

if __name__ == "__main__":
    preparation = transforms.Compose(
        [
            transforms.LoadImaged("scan", ensure_channel_first=True),
            transforms.Orientationd("scan", "RAS"),
            transforms.Spacingd("scan", (3.0, 3.0, 3.0)),
            transforms.NormalizeIntensityd("scan", nonzero=True),
            transforms.ScaleIntensityd("scan", minv=-1.0, maxv=1.0),
        ]
    )
    windows = inferers.SlidingWindowInferer(
        roi_size=(96, 96, 96), overlap=0.25, mode="gaussian", padding_mode="replicate"
    )
    network = SegResNet(out_channels=int(sys.argv[3]), init_filters=32, blocks_down=(1, 2, 2, 4))
    scan = preparation({"scan": sys.argv[1]})["scan"]
    with torch.inference_mode():
        scores = windows(scan.unsqueeze(0), network.eval())
    labels = scores[0].argmax(dim=0, keepdim=True).float()
    restoration = transforms.Invertd("labels", preparation, "scan", nearest_interp=True)
    labels = restoration({"scan": scan, "labels": labels})["labels"]
    image = nibabel.Nifti1Image(labels[0].byte().numpy(), labels.affine.numpy())
    image.to_filename(sys.argv[2])

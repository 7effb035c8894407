"""nnU-Net v2's own predictor, file to file: `python run_nnunet.py INPUT OUTPUT CLASSES`.

The plan is that of TotalSegmentator's fast model: 3 mm, 112x112x128 windows that overlap by half,
no mirroring. The weights are random, which does not change the work.
"""

import sys
from typing import Any

import torch
from dynamic_network_architectures.architectures.unet import PlainConvUNet
from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

WIDTHS = (32, 64, 128, 256, 320)


def network(classes: int) -> Any:
    return PlainConvUNet(
        input_channels=1,
        num_classes=classes,
        n_stages=len(WIDTHS),
        features_per_stage=WIDTHS,
        kernel_sizes=3,
        strides=(1, 2, 2, 2, 2),
        n_conv_per_stage=2,
        n_conv_per_stage_decoder=2,
        conv_op=torch.nn.Conv3d,
        conv_bias=True,
        norm_op=torch.nn.InstanceNorm3d,
        norm_op_kwargs={"affine": True},
        nonlin=torch.nn.LeakyReLU,
        nonlin_kwargs={"inplace": True},
    )


def plans() -> Any:
    resampling: dict[str, object] = {}
    for kind, order in {"data": 3, "seg": 1, "probabilities": 1}.items():
        options = {"order": order, "order_z": 0, "is_seg": kind == "seg", "force_separate_z": None}
        resampling[f"resampling_fn_{kind}"] = "resample_data_or_seg_to_shape"
        resampling[f"resampling_fn_{kind}_kwargs"] = options
    configuration = resampling | {
        "architecture": {},
        "spacing": [3.0, 3.0, 3.0],
        "patch_size": [112, 112, 128],
        "preprocessor_name": "DefaultPreprocessor",
        "normalization_schemes": ["CTNormalization"],
        "use_mask_for_norm": [False],
    }
    intensities = {"percentile_00_5": -1000, "percentile_99_5": 1000, "mean": 50, "std": 150}
    return PlansManager(
        {
            "configurations": {"3d": configuration},
            "foreground_intensity_properties_per_channel": {"0": intensities},
            "transpose_forward": [0, 1, 2],
            "transpose_backward": [0, 1, 2],
        }
    )


if __name__ == "__main__":
    classes = int(sys.argv[3])
    labels = {"background": 0} | {f"organ_{n}": n for n in range(1, classes)}
    unet, manager, files = network(classes), plans(), SimpleITKIO()
    predictor = nnUNetPredictor(
        device=torch.device("cpu"),
        perform_everything_on_device=False,
        use_mirroring=False,
        allow_tqdm=False,
    )
    predictor.manual_initialization(
        unet,
        manager,
        manager.get_configuration("3d"),
        parameters=[unet.state_dict()],
        dataset_json={"labels": labels, "channel_names": {"0": "CT"}},
        trainer_name="nnUNetTrainer",
        inference_allowed_mirroring_axes=None,
    )
    scan, geometry = files.read_images([sys.argv[1]])
    files.write_seg(predictor.predict_single_npy_array(scan, geometry), sys.argv[2], geometry)

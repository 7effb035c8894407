"""nnU-Net v2's own planning, preprocessing, trainer and predictor, held to a time limit.

    python benchmarks/train_nnunet.py DATASET FOLDER MINUTES

DATASET is in the Decathlon's layout. The masks of its imagesTs go to FOLDER/masks. The one change
to nnU-Net is that its rate falls with the clock and not by epochs, so its whole schedule fits. It
spends no time on validation, and predicting is not counted.
"""

import json
import os
import shutil
import sys
import time
from pathlib import Path

NAME = "Dataset001_Benchmark"


def convert(dataset: Path, raw: Path) -> None:
    for part in ("imagesTr", "labelsTr", "imagesTs"):
        (raw / part).mkdir(parents=True)
        ending = "_0000.nii.gz" if part.startswith("images") else ".nii.gz"
        for file in (dataset / part).glob("[!.]*.nii.gz"):
            shutil.copy(file, raw / part / file.name.replace(".nii.gz", ending))
    given = json.loads((dataset / "dataset.json").read_bytes())
    description = {
        "channel_names": given["modality"],
        "labels": {name: int(value) for value, name in given["labels"].items()},
        "numTraining": len(list((raw / "labelsTr").iterdir())),
        "file_ending": ".nii.gz",
    }
    (raw / "dataset.json").write_text(json.dumps(description))


def main(dataset: Path, folder: Path, minutes: float) -> None:
    convert(dataset, folder / "raw" / NAME)
    os.environ.update({f"nnUNet_{n}": str(folder / n) for n in ("raw", "preprocessed", "results")})
    started = time.monotonic()
    import torch
    from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.run.run_training import get_trainer_from_args

    cores, cpu = os.cpu_count() or 1, torch.device("cpu")
    planning.extract_fingerprints([1], num_processes=cores)
    planning.plan_experiments([1])
    planning.preprocess([1], configurations=["3d_fullres"], num_processes=[cores])
    os.environ["nnUNet_n_proc_DA"] = "0"  # noqa: SIM112 - the network's threads need every core
    torch.set_num_threads(cores)
    trainer = get_trainer_from_args(NAME, "3d_fullres", "all", device=cpu)
    trainer.on_train_start()
    trainer.network.train()
    first, steps, cpu_before = time.monotonic(), 0, time.process_time()
    while (done := (time.monotonic() - first) / (started + 60 * minutes - first)) < 1:
        trainer.optimizer.param_groups[0]["lr"] = trainer.initial_lr * (1 - done) ** 0.9
        trainer.train_step(next(trainer.dataloader_train))
        steps += 1
    busy = (time.process_time() - cpu_before) / (time.monotonic() - first)
    print(f"nnU-Net: {first - started:.0f} s to prepare, {steps} steps on {busy:.2f} busy cores")
    trainer.save_checkpoint(str(Path(trainer.output_folder, "checkpoint_final.pth")))

    (folder / "masks").mkdir()
    predictor = nnUNetPredictor(device=cpu, allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(trainer.output_folder_base, ["all"])
    predictor.predict_from_files_sequential(
        str(folder / "raw" / NAME / "imagesTs"), str(folder / "masks")
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]).absolute(), float(sys.argv[3]))

"""The model file, and finding models. Only `phnet.model.file` needs torch."""

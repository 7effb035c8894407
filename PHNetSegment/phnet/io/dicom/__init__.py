"""DICOM: series of slices in, and segmentations and structure sets out."""

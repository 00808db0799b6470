"""What users do around a model: files, analysis, experiments and storage."""

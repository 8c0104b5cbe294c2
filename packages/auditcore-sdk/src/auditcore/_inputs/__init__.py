"""What users hand us: their files and their code."""

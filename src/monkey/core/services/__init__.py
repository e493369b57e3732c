"""What users ask of the core: submitting, steering, rerunning and cleaning up."""

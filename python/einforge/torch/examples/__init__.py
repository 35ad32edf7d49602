"""Run one with `python -m einforge.torch.examples.NAME`. Each checks itself against PyTorch."""

"""Readers and writers of OIFITS files, uv tables and FITS images."""

"""Every result, in one layout, on S3 or in a folder."""

"""The project folder on disk: records, annotations, the Parquet lake and SQL. Never imports torch."""

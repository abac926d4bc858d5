"""The executor for whole tables: the decisions as DuckDB queries."""

"""The same jobs in other libraries. Each module imports its optional library at the top."""

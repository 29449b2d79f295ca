"""Makes models right in float16: repairs, scaling by measured ranges, narrowing and simulation."""

"""Known failures and reference latencies, and the gate that holds a run to them."""

"""The gate in LangGraph's terms: refusals as tool messages, reviews as interrupts, and `guard`."""

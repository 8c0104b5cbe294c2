"""Recording a run: its nodes, model turns and tool calls, and what each relied on."""

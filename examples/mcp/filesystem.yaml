# For @modelcontextprotocol/server-filesystem: no file is changed unless the agent has seen it as it is.
tools:
  read_text_file: &read
    reads: "file:{path}"
    no_effect: error != null && error.contains("ENOENT") # A missing file can be read, and so created.
  read_file: *read
  write_file: &write
    writes: "file:{path}"
    relies_on: {file: "file:{path}"}
    no_effect: error != null && error.matches("Access denied|ENOENT|Could not find exact match")
  edit_file: *write

rules:
  - name: a person approves moves
    tools: move_file
    review: true

// PLACEHOLDER: delete when src/bench has a file.

// PLACEHOLDER: delete when src/aot has a file.

"""OpenTelemetry, by its GenAI semantic conventions, for programs that have set it up."""

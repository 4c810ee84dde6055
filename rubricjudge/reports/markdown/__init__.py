"""Results as GitHub-flavoured Markdown, for a pull request."""

"""What a user would pick instead: recipes on the tools' own libraries, not the tools themselves."""

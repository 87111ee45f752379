"""A module for each known layout. Its `plan` maps the layout's tables onto the one table reader."""

"""The entry point of the `opkiln` command."""

from opkiln._cli import main

__all__ = ["main"]

if __name__ == "__main__":
    main()

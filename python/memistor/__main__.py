"""`python -m memistor` is the same as the `memistor` command."""

from memistor._cli import main

if __name__ == "__main__":
    main()

"""`python -m skewless`."""

from skewless.jobs.cli import main

if __name__ == "__main__":
    main(prog_name="skewless")

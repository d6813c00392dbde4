"""The command's entry point. Ctrl-C ends it quietly from its first line on."""

import os
import signal


def main() -> None:
    signal.signal(signal.SIGINT, lambda *_: os._exit(130))  # nothing has been started yet
    from autostack import cli

    cli.main()


if __name__ == "__main__":
    main()

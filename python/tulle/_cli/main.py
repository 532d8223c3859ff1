"""The `tulle` command."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence

import tulle
from tulle._cli import cache, compiling, config, doctor, info, solve
from tulle._cli.bench import command as bench
from tulle._cli.bench.timing import WrongResultError

# Each is a module with SUMMARY, add_arguments and run.
_COMMANDS = {
    "info": info,
    "bench": bench,
    "solve": solve,
    "compile": compiling,
    "cache": cache,
    "doctor": doctor,
    "config": config,
}

# As a shell reports SIGINT and SIGPIPE.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def exit_status(program: str, job: Callable[[], None]) -> int:
    """Runs a job. A failure that the user can act on gives one line instead of a traceback."""
    try:
        job()
        sys.stdout.flush()
    except BrokenPipeError:
        # A reader such as `head` has seen enough. Python's last flush must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (tulle.Error, OSError, ValueError, MemoryError, WrongResultError) as error:
        print(f"{program}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="tulle", description="Tulle, a sparse tensor compiler.")
    parser.add_argument("--version", action="version", version=f"tulle {tulle.__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        summary = command.SUMMARY
        command.add_arguments(subparsers.add_parser(name, help=summary, description=summary))
    arguments = parser.parse_args(argv)
    command = _COMMANDS[arguments.command]
    return exit_status(f"tulle {arguments.command}", lambda: command.run(arguments))

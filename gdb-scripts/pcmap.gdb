# pcmap's commands for cuda-gdb. They need the `pcmap` program on PATH, and no Python.
#
#   source pcmap.gdb
#   help pcmap
#
# Each command prints what gdb knows, as `@name value` lines and gdb's own output, into
# `pcmap from-gdb`. Names and paths travel on that pipe, and never on a shell's command line.
#
# Expressions are read in the frame's language, and Fortran has no `!=`: a difference stands for it.

# Sourcing this twice would ask about every command.
set $_pcmap_confirm = $_gdb_setting("confirm")
set confirm off

# The `cat` keeps a client that is missing, or that exits early, from killing gdb with SIGPIPE.
set $_pcmap_client = "if command -v pcmap >/dev/null; then pcmap from-gdb $PPID; else echo 'pcmap: the pcmap program is not on PATH; add its folder to PATH, and start the debugger again.' >&2; false; fi; status=$?; cat >/dev/null; exit $status"

# gdb splits arguments at spaces and has no name for all of them. The first 6 * $argc characters of
# this name them, and a second `eval` puts them in. \044 is a dollar sign.
set $_pcmap_words = "\044arg0 \044arg1 \044arg2 \044arg3 \044arg4 \044arg5 \044arg6 \044arg7 \044arg8 "

init-if-undefined $_pcmap_auto = 0

define pcmap--no-process
  echo pcmap: no program is running; use `run`, `attach PID` or `target cudacore FILE` first.\n
end
document pcmap--no-process
Part of pcmap: says that there is nothing to map yet.
end

define pcmap--send
  # Flushes gdb's own output, which must come before the client's.
  echo
  eval "pipe $arg0 | %s", $_pcmap_client
end
document pcmap--send
Part of pcmap: pipes a command's output to the pcmap program.
end

define pcmap--ask
  set $_pcmap_depth = 0
  pcmap--send $arg0
  # 3 asks for slower facts, since the debugger's copy of the code is gone: first one instruction,
  # to see that gdb can still disassemble, and then the whole function.
  while $_shell_exitcode == 3
    set $_pcmap_depth = $_pcmap_depth + 1
    pcmap--send $arg0
    if $_pcmap_depth == 2
      loop_break
    end
  end
end
document pcmap--ask
Part of pcmap: asks about addresses, and again with more facts if pcmap needs them.
end

define pcmap--select
  eval "set $_pcmap_pc = 0x%lx", $pc
  frame apply level 0 -q eval "set $_pcmap_innermost = 0x%lx", $pc
  set $_pcmap_returns = 0
  if $_pcmap_pc - $_pcmap_innermost
    set $_pcmap_returns = 1
  end
end
document pcmap--select
Part of pcmap: takes the selected frame's PC, which is a return address in an outer frame.
end

define pcmap--setting
  # Names the executable. On a dump, `info inferiors` makes cuda-gdb lose its registers, and
  # `maintenance info sections` crashes it.
  echo @program\n
  info files
  echo @substitutions\n
  show substitute-path
  printf "@depth %d\n", $_pcmap_depth
  if $_pcmap_depth == 2
    echo @libraries\n
    info sharedlibrary
    echo @devices\n
    frame apply level 0 -q -s info cuda devices
  end
end
document pcmap--setting
Part of pcmap: prints what holds for every address.
end

define pcmap--address
  printf "@address %lx %d\n", $_pcmap_pc, $_pcmap_returns
  with print demangle off -- info symbol $_pcmap_pc - $_pcmap_returns
  echo @code\n
  if $_pcmap_depth == 1
    frame apply level 0 -q -s disassemble $_pcmap_pc, +1
  end
  if $_pcmap_depth == 2
    frame apply level 0 -q -s disassemble $_pcmap_pc - $_pcmap_returns
  end
end
document pcmap--address
Part of pcmap: prints what gdb knows of one address.
end

define pcmap--where
  echo @where\n
  pcmap--setting
  pcmap--address
end
document pcmap--where
Part of pcmap: the facts for `pcmap`.
end

define pcmap
  if $_thread == 0
    pcmap--no-process
  else
    if $argc > 9
      echo pcmap: write the expression with fewer spaces.\n
    else
      if $argc == 0
        pcmap--select
      else
        eval "eval \"set $_pcmap_pc = (%%.%ds)\", $_pcmap_words", 6 * $argc
        # As plain bytes, whatever the expression's type and the frame's language.
        eval "set $_pcmap_pc = 0x%lx", $_pcmap_pc
        set $_pcmap_returns = 0
      end
      pcmap--ask pcmap--where
    end
  end
end
document pcmap
Say where a GPU PC is: its offset, instruction, PTX line and source line.
Usage: pcmap [EXPR]
EXPR is any address, such as `$errorpc` or `$pc - 80`. With none, it is the
selected frame's PC, or in an outer frame the call that the frame is making.
See also pcmap-bt, pcmap-list, pcmap-with, pcmap-auto and pcmap-hang.
end

define pcmap--frame
  eval "set $_pcmap_pc = 0x%lx", $pc
  # Frames that are inlined into the innermost one share its PC.
  if $_pcmap_pc - $_pcmap_innermost
    set $_pcmap_returns = 1
  end
  pcmap--address
  echo @frame\n
  info frame
end
document pcmap--frame
Part of pcmap: the facts of one frame.
end

define pcmap--backtrace
  echo @backtrace\n
  pcmap--setting
  frame apply level 0 -q eval "set $_pcmap_innermost = 0x%lx", $pc
  set $_pcmap_returns = 0
  frame apply all -q -c pcmap--frame
end
document pcmap--backtrace
Part of pcmap: the facts for `pcmap-bt`.
end

define pcmap-bt
  if $_thread == 0
    pcmap--no-process
  else
    pcmap--ask pcmap--backtrace
  end
end
document pcmap-bt
Print every frame of the GPU thread in focus, with its whole inline chain.
Usage: pcmap-bt
An outer frame is shown at its call, and not at the address it returns to.
end

define pcmap--listing
  printf "@list %d\n", $_pcmap_count
  pcmap--setting
  pcmap--address
end
document pcmap--listing
Part of pcmap: the facts for `pcmap-list`.
end

define pcmap-list
  if $_thread == 0
    pcmap--no-process
  else
    set $_pcmap_count = 8
    if $argc > 0
      set $_pcmap_count = $arg0
    end
    pcmap--select
    pcmap--ask pcmap--listing
  end
end
document pcmap-list
List the instructions around the PC, beside their PTX and source.
Usage: pcmap-list [N]
N is the number of instructions on each side, and is 8 if left out.
end

define pcmap-with
  if $argc > 9
    echo pcmap: put the path in quotes.\n
  else
    echo
    eval "eval \"pipe -d @pcmap@ echo @with %%.%ds @pcmap@ %%s\", $_pcmap_words, $_pcmap_client", 6 * $argc
  end
end
document pcmap-with
Add a file or folder that may know the source lines of code built without them.
Usage: pcmap-with [PATH | --clear]
PATH is a -lineinfo build, a -keep folder, PTX, a build tree, or the program or
library behind a dump. It counts until this debugger exits.
With no PATH, list those that were added.
end

define pcmap--fault
  if $errorpc
    printf "The exception was triggered at PC 0x%lx\n", $errorpc
  end
end
document pcmap--fault
Part of pcmap: prints the error PC, and fails if there is none.
end

define pcmap--threads
  echo @hang\n
  set $_pcmap_depth = 0
  pcmap--setting
  echo @transcript\n
  # Names the copy of every loaded module.
  maintenance info bfds
  frame apply level 0 -q -s pcmap--fault
  frame apply level 0 -q -s info cuda devices
  frame apply level 0 -q -s info cuda kernels
  frame apply level 0 -q -s info cuda threads kernel any
end
document pcmap--threads
Part of pcmap: the facts for `pcmap-hang`.
end

define pcmap-hang
  if $_thread == 0
    pcmap--no-process
  else
    pcmap--send pcmap--threads
  end
end
document pcmap-hang
Say who is stuck where, over all GPU threads, and the likely cause.
Usage: pcmap-hang
It needs no GPU focus, but sees a fault only in the warp in focus. A core dump
tells more, such as every fault and the polled values: see `generate-core-file`
and `pcmap hang --help`.
end

define pcmap--stop
  echo @stop\n
  pcmap--setting
  pcmap--address
end
document pcmap--stop
Part of pcmap: the facts for `pcmap-on-stop`.
end

define pcmap-on-stop
  if $_pcmap_auto
    if $_thread
      pcmap--select
      pcmap--ask pcmap--stop
    end
  end
end
document pcmap-on-stop
Print the location in one line, if `pcmap-auto` is on and the stop is on the GPU.
Usage: pcmap-on-stop
Put this in your own hook-stop, if you have one.
end

define pcmap--hooks
  echo @hooks\n
  show user
end
document pcmap--hooks
Part of pcmap: the facts for `pcmap-auto on`.
end

define pcmap-auto
  if $argc > 0
    echo pcmap: write `pcmap-auto on` or `pcmap-auto off`.\n
  else
    if $_pcmap_auto
      echo pcmap-auto is on.\n
    else
      echo pcmap-auto is off.\n
    end
  end
end
document pcmap-auto
Print the location at each stop on the GPU.
Usage: pcmap-auto [on | off]
gdb has only one hook-stop. If you have defined it, it is left as it is.
end
define-prefix pcmap-auto

define pcmap-auto on
  pcmap--send pcmap--hooks
  # 4 says that there is no hook-stop yet.
  if $_shell_exitcode == 4
    define hook-stop
      pcmap-on-stop
    end
  end
  # Without the program, every stop would complain.
  if $_shell_exitcode - 1
    set $_pcmap_auto = 1
  end
end
document pcmap-auto on
Print the location at each stop on the GPU.
end

define pcmap-auto off
  set $_pcmap_auto = 0
end
document pcmap-auto off
Stop printing the location at each stop.
end

if $_pcmap_confirm
  set confirm on
end

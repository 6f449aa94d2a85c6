# pcmap's commands for cuda-gdb. They need the `pcmap` program on PATH, and no Python.
#
#   source pcmap.gdb
#   help pcmap
#
# Each command prints what gdb knows, as `@name value` lines and gdb's own output, into
# `pcmap from-gdb`. Names and paths travel on that pipe, and never on a shell's command line.
#
# The program answers with text, and with an exit status that says what to do next:
#   3  come again with slower facts        7  ask about the frame in focus
#   4  define hook-stop                    8  ask about the loaded images
#   5  evaluate the user's words           9  fetch some numbers: see pcmap--receive
#   6  the same, but for the last word
#
# Expressions are read in the frame's language, and Fortran has no `!=`: a difference stands for it.

# Sourcing this twice would ask about every command.
set $_pcmap_confirm = $_gdb_setting("confirm")
set confirm off

# The `cat` keeps a client that is missing, or that exits early, from killing gdb with SIGPIPE.
# gdb sets COLUMNS even where it has no terminal.
set $_pcmap_client = "if command -v pcmap >/dev/null; then COLUMNS= pcmap from-gdb $PPID; else echo 'pcmap: the pcmap program is not on PATH; add it, and start the debugger again.' >&2; false; fi; status=$?; cat >/dev/null; exit $status"

# gdb splits arguments at spaces and has no name for all of them. The first $_pcmap_length characters
# of this name them, and a second `eval` puts them in. \044 is a dollar sign.
set $_pcmap_words = "\044arg0 \044arg1 \044arg2 \044arg3 \044arg4 \044arg5 \044arg6 \044arg7 \
\044arg8 \044arg9 \044arg10 \044arg11 \044arg12 \044arg13 \044arg14 \044arg15 \
\044arg16 \044arg17 \044arg18 \044arg19 \044arg20 \044arg21 \044arg22 \044arg23 \
\044arg24 \044arg25 \044arg26 \044arg27 \044arg28 \044arg29 \044arg30 \044arg31 \
\044arg32 \044arg33 \044arg34 \044arg35 \044arg36 \044arg37 \044arg38 \044arg39 \
\044arg40 \044arg41 \044arg42 \044arg43 \044arg44 \044arg45 \044arg46 \044arg47 \
\044arg48 \044arg49 \044arg50 \044arg51 \044arg52 \044arg53 \044arg54 \044arg55 \
\044arg56 \044arg57 \044arg58 \044arg59 \044arg60 \044arg61 \044arg62 \044arg63 "

init-if-undefined $_pcmap_auto = 0

define pcmap--no-process
  echo pcmap: no program is running; use `run`, `attach PID` or `target cudacore FILE`.\n
end
document pcmap--no-process
Part of pcmap: says that there is nothing to map yet.
end

define pcmap--measure
  set $_pcmap_length = 6 * ($arg0)
  if $arg0 > 10
    set $_pcmap_length = 7 * ($arg0) - 10
  end
  if $arg0 > 64
    echo pcmap: that is more than 64 words; put them in quotes.\n
    set $_pcmap_length = -1
  end
end
document pcmap--measure
Part of pcmap: how much of $_pcmap_words names this many words, or -1.
end

define pcmap--question
  echo @$arg0\n
  $arg1
end
document pcmap--question
Part of pcmap: prints a question, and runs the command that prints its facts.
end

define pcmap--send
  # Flushes gdb's own output, which must come before the client's.
  echo
  eval "pipe pcmap--question $arg0 $arg1 | %s", $_pcmap_client
end
document pcmap--send
Part of pcmap: pipes a question and its facts to the pcmap program.
end

define pcmap--ask
  set $_pcmap_depth = 0
  pcmap--send $arg0 $arg1
  # The debugger's copy of the code is gone: first one instruction, to see that gdb can still
  # disassemble, and then the whole function.
  while $_shell_exitcode == 3
    set $_pcmap_depth = $_pcmap_depth + 1
    pcmap--send $arg0 $arg1
    if $_pcmap_depth == 2
      loop_break
    end
  end
end
document pcmap--ask
Part of pcmap: asks about addresses, and again with more facts if pcmap needs them.
end

define pcmap--index
  printf "%d\n", $_pcmap_index
end
document pcmap--index
Part of pcmap: says which digit is wanted next.
end

define pcmap--receive
  # An exit status is all that gdb takes from a program, short of running a file of commands. Each
  # is a digit in base 32 of the step to the next number: 32 + d, or 64 + d for the last.
  set $_pcmap_index = 0
  set $_pcmap_number = 0x100000000 - 0x100000000
  set $_pcmap_step = $_pcmap_number
  while 1
    pcmap--send digit pcmap--index
    set $_pcmap_index = $_pcmap_index + 1
    set $_pcmap_kind = $_shell_exitcode / 32
    if ($_pcmap_kind - 1) * ($_pcmap_kind - 2)
      loop_break
    end
    set $_pcmap_step = 32 * ($_pcmap_step - $_pcmap_kind) + $_shell_exitcode
    if $_pcmap_kind == 2
      set $_pcmap_number = $_pcmap_number + $_pcmap_step
      set $_pcmap_step = 0 * $_pcmap_step
      $arg0
    end
  end
end
document pcmap--receive
Part of pcmap: runs a command for each $_pcmap_number that the pcmap program has ready.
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

define pcmap--describe
  printf "@address %lx %d\n", $arg0, $arg1
  with print demangle off -- info symbol $arg0 - $arg1
  echo @code\n
  if $_pcmap_depth == 1
    frame apply level 0 -q -s disassemble $arg0, +1
  end
  if $_pcmap_depth == 2
    frame apply level 0 -q -s disassemble $arg0 - $arg1
  end
end
document pcmap--describe
Part of pcmap: prints what gdb knows of an address, and whether it is one to return to.
end

define pcmap--fault
  if $errorpc
    eval "set $_pcmap_error = 0x%lx", $errorpc
    echo @fault\n
    frame apply level 0 -q -s info cuda lanes
    pcmap--describe $_pcmap_error 0
  end
end
document pcmap--fault
Part of pcmap: the facts of the warp's fault. It fails if there is none.
end

define pcmap--place
  pcmap--setting
  pcmap--describe $_pcmap_pc $_pcmap_returns
end
document pcmap--place
Part of pcmap: the facts of one address.
end

define pcmap--here
  pcmap--place
  if $_pcmap_returns == 0
    frame apply level 0 -q -s pcmap--fault
  end
end
document pcmap--here
Part of pcmap: the facts of the selected frame, and of its fault.
end

define pcmap--images
  pcmap--setting
  echo @images\n
  maintenance info bfds
end
document pcmap--images
Part of pcmap: names the debugger's copy of every loaded module.
end

define pcmap--evaluated
  # As plain bytes, whatever the expression's type and the frame's language.
  eval "set $_pcmap_pc = 0x%lx", $_pcmap_pc
  set $_pcmap_returns = 0
end
document pcmap--evaluated
Part of pcmap: takes the value of the user's expression as the address.
end

define pcmap--classified
  set $_pcmap_next = $_shell_exitcode
  if $_pcmap_next > 4
    if $_thread == 0
      pcmap--no-process
      set $_pcmap_next = 0
    end
  end
end
document pcmap--classified
Part of pcmap: notes what the user's words call for, if there is a process to do it with.
end

define pcmap
  pcmap--measure $argc
  set $_pcmap_next = 0
  if $_pcmap_length > 0
    echo
    eval "eval \"pipe -d @pcmap@ echo @typed pcmap %%.%ds @pcmap@ %%s\", $_pcmap_words, $_pcmap_client", $_pcmap_length
    pcmap--classified
  end
  if $argc == 0
    if $_thread == 0
      pcmap--no-process
    else
      pcmap--select
      pcmap--ask where pcmap--here
    end
  end
  if $_pcmap_next == 5
    eval "eval \"set $_pcmap_pc = (%%.%ds)\", $_pcmap_words", $_pcmap_length
    pcmap--evaluated
    pcmap--ask where pcmap--place
  end
  if $_pcmap_next == 7
    pcmap--select
    pcmap--ask offset pcmap--place
  end
  if $_pcmap_next == 8
    pcmap--ask line pcmap--images
  end
end
document pcmap
Say where a GPU PC is: its offset, instruction, PTX line and source line.
Usage: pcmap [EXPR | OFFSET | FILE:LINE]
With no argument, it is the instruction that faulted, or else the selected
frame's PC, or in an outer frame the call that the frame is making.
EXPR is any address, such as `$pc` or `$pc - 80`. OFFSET, such as 0x160, counts
in the selected frame's kernel as cuobjdump does. FILE:LINE lists the loaded
instructions that come from that line.
`pcmap help` lists the other commands.
end

define pcmap--frame
  eval "set $_pcmap_pc = 0x%lx", $pc
  # Frames that are inlined into the innermost one share its PC.
  if $_pcmap_pc - $_pcmap_innermost
    set $_pcmap_returns = 1
  end
  pcmap--describe $_pcmap_pc $_pcmap_returns
  echo @frame\n
  info frame
end
document pcmap--frame
Part of pcmap: the facts of one frame.
end

define pcmap--backtrace
  pcmap--setting
  frame apply level 0 -q eval "set $_pcmap_innermost = 0x%lx", $pc
  set $_pcmap_returns = 0
  frame apply all -q -c pcmap--frame
  frame apply level 0 -q -s pcmap--fault
end
document pcmap--backtrace
Part of pcmap: the facts for `pcmap-bt`.
end

define pcmap-bt
  if $_thread == 0
    pcmap--no-process
  else
    pcmap--ask backtrace pcmap--backtrace
  end
end
document pcmap-bt
Print every frame of the GPU thread in focus, with its whole inline chain.
Usage: pcmap-bt
After a fault, the instruction that faulted comes first. An outer frame is
shown at its call, and not at the address it returns to.
end

define pcmap-list
  pcmap--measure $argc
  set $_pcmap_next = 0
  if $_pcmap_length > 0
    echo
    eval "eval \"pipe -d @pcmap@ echo @typed list %%.%ds @pcmap@ %%s\", $_pcmap_words, $_pcmap_client", $_pcmap_length
    pcmap--classified
  end
  if $argc == 0
    if $_thread == 0
      pcmap--no-process
    else
      pcmap--select
      pcmap--ask list pcmap--place
    end
  end
  if $_pcmap_next == 6
    pcmap--measure $argc-1
    set $_pcmap_next = 5
  end
  if $_pcmap_next == 5
    eval "eval \"set $_pcmap_pc = (%%.%ds)\", $_pcmap_words", $_pcmap_length
    pcmap--evaluated
    pcmap--ask list-typed pcmap--place
  end
  if $_pcmap_next == 7
    pcmap--select
    pcmap--ask list-typed pcmap--place
  end
end
document pcmap-list
List the instructions around an address, beside their PTX and source.
Usage: pcmap-list [EXPR | OFFSET] [N]
The address is as for `pcmap`, and is the selected frame's PC if left out.
N is the number of instructions on each side, and is 8 if left out.
end

define pcmap--focus
  echo @focus\n
  frame apply level 0 -q -s cuda kernel grid block thread device
end
document pcmap--focus
Part of pcmap: names the GPU thread in focus.
end

define pcmap--bytes
  set $_pcmap_at = $_pcmap_start
  while $_pcmap_at < $_pcmap_end
    printf "%02x\n", *(@parameter unsigned char *) $_pcmap_at
    set $_pcmap_at = $_pcmap_at + 1
  end
end
document pcmap--bytes
Part of pcmap: prints a range of the launch's parameter memory.
end

define pcmap--bound
  set $_pcmap_start = $_pcmap_end
  set $_pcmap_end = $_pcmap_number
end
document pcmap--bound
Part of pcmap: takes the start, and then the end, of the arguments' memory.
end

define pcmap--launch
  pcmap--backtrace
  pcmap--focus
  if $_pcmap_end
    echo @parameters\n
    frame apply level 0 -q -s -- with language c -- pcmap--bytes
  end
end
document pcmap--launch
Part of pcmap: the facts for `pcmap-args`.
end

define pcmap-args
  if $_thread == 0
    pcmap--no-process
  else
    set $_pcmap_end = 0
    pcmap--ask arguments pcmap--launch
    if $_shell_exitcode == 9
      pcmap--receive pcmap--bound
      pcmap--ask arguments pcmap--launch
    end
  end
end
document pcmap-args
Print the arguments of the launch in focus. It needs no debug information.
Usage: pcmap-args
end

define pcmap--break
  eval "break *0x%lx", $_pcmap_number
end
document pcmap--break
Part of pcmap: sets one breakpoint.
end

define pcmap-break
  pcmap--measure $argc
  if $_pcmap_length > -1
    echo
    eval "eval \"pipe -d @pcmap@ echo @typed break %%.%ds @pcmap@ %%s\", $_pcmap_words, $_pcmap_client", $_pcmap_length
    pcmap--classified
    if $_pcmap_next == 8
      pcmap--ask break pcmap--images
      if $_shell_exitcode == 9
        pcmap--receive pcmap--break
      end
    end
  end
end
document pcmap-break
Set breakpoints on a source line of the GPU code that is loaded now.
Usage: pcmap-break FILE:LINE
Each basic block with code of that line gets one. It works for code without a
line table, once `pcmap-with` or `pcmap-rebuild` has supplied its lines.
end

define pcmap-rebuild
  pcmap--measure $argc
  if $_pcmap_length > -1
    echo
    eval "eval \"pipe -d @pcmap@ echo @typed rebuild %%.%ds @pcmap@ %%s\", $_pcmap_words, $_pcmap_client", $_pcmap_length
    if $_shell_exitcode == 7
      if $_thread
        pcmap--select
        pcmap--ask rebuilt pcmap--here
      end
    end
  end
end
document pcmap-rebuild
Get the source lines of code built without them, by building it with -lineinfo.
Usage: pcmap-rebuild [COMMAND | --clear]
COMMAND is the nvcc, clang, make, ninja or `cmake --build` command that built the code,
or its build folder, compile_commands.json or build log.
It builds in a temporary folder, and counts until this debugger exits.
With no COMMAND, show the one that was given.
end

define pcmap-with
  pcmap--measure $argc
  if $_pcmap_length > -1
    echo
    eval "eval \"pipe -d @pcmap@ echo @with %%.%ds @pcmap@ %%s\", $_pcmap_words, $_pcmap_client", $_pcmap_length
  end
end
document pcmap-with
Add a file or folder that may know the source lines of code built without them.
Usage: pcmap-with [PATH | --clear | --no-jit-caches | --jit-caches]
PATH is a -lineinfo build, a -keep folder, PTX, a build tree, or the program or
library behind a dump. It counts until this debugger exits.
With no PATH, list those that were added. The caches of Triton, PyTorch,
FlashInfer and CuPy are searched unasked; --no-jit-caches stops that.
end

define pcmap--threads
  pcmap--setting
  pcmap--focus
  frame apply level 0 -q -s pcmap--fault
  echo @signal\n
  frame apply level 0 -q -s info program
  echo @transcript\n
  # Names the copy of every loaded module.
  maintenance info bfds
  frame apply level 0 -q -s info cuda devices
  frame apply level 0 -q -s info cuda kernels
  frame apply level 0 -q -s info cuda threads kernel any
end
document pcmap--threads
Part of pcmap: the facts for `pcmap-hang` in a live process.
end

define pcmap-hang
  if $_thread == 0
    pcmap--no-process
  else
    # The tables are slow, and a dump that pcmap can read itself says more.
    set $_pcmap_depth = 0
    pcmap--send dump pcmap--setting
    if $_shell_exitcode == 3
      pcmap--send hang pcmap--threads
    end
  end
end
document pcmap-hang
Say who is stuck where, or what has faulted, over all GPU threads, and why.
Usage: pcmap-hang
On a core dump, this is the report of `pcmap hang`. A live process shows less:
only the fault of the warp in focus, and no values. For the rest, see
`generate-core-file` and `pcmap hang --help`.
end

define pcmap-on-stop
  if $_pcmap_auto
    if $_thread
      pcmap--select
      pcmap--ask stop pcmap--here
    end
  end
end
document pcmap-on-stop
Print the location in one line, if `pcmap-auto` is on and the stop is on the GPU.
Usage: pcmap-on-stop
Put this in your own hook-stop, if you have one.
end

define pcmap--hooks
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
  pcmap--send hooks pcmap--hooks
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

//! pcmap beside running processes: the daemon, the debugger, and jobs that are captured.

mod daemon_life;
mod daemon_requests;
mod gdb;
mod sandbox;

//! pcmap beside running processes: the daemon, the debugger, and jobs that are captured.

mod capture;
mod daemon_life;
mod daemon_requests;
mod doctor;
mod gdb;
mod mpi;
mod run;
mod sandbox;
mod signals;
mod stand_in;
mod supervised;
mod watch;

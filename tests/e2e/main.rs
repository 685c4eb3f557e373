//! Tests of the real binary, driven over stdio with real shells.
//!
//! A test that needs Landlock, or a program which is not installed, says that it is skipped; under
//! `scripts/test` it fails instead.

#[macro_use]
mod support;

mod accidents;
mod advice;
mod agents;
mod always;
mod audit;
mod chaos;
mod command_line;
mod commands;
mod confinement;
mod controls;
mod days_work;
mod dialog;
mod docs;
mod elicitation;
mod everyday;
mod full_disk;
mod git_config;
mod grants;
mod guard;
mod gui;
mod home;
mod home_settings;
mod home_tools;
mod hooks;
mod imports;
mod init;
mod interactive;
mod lent_git;
mod lent_git_over_time;
mod like_the_kernel;
mod load;
mod local_ports;
mod names;
mod network;
mod opened_paths;
mod other_systems;
mod output;
mod own_programs;
mod own_project;
mod panes;
mod permissions;
mod persons_shell;
mod private_registries;
mod programs;
mod protected;
mod protected_edits;
mod protocol;
mod questions;
mod read_only;
mod real_tools;
mod remote;
mod screens;
mod secrets;
mod shared_memory;
mod signing;
mod storage;
mod supervision;
mod survival;
mod tabs;
mod top;
mod traces;
mod typed_input;
mod unconfined;
mod undo;
mod viewer;
mod waiting;
mod whole_task;
mod workspace;

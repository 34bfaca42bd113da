pub mod plan;

pub mod facts;

pub mod job;

pub mod drain;

pub mod cluster;

pub mod cli;

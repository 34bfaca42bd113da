pub mod plan;

pub mod facts;

pub mod job;

pub mod drain;

pub mod input;

pub mod fetch;

pub mod cluster;

pub mod cli;

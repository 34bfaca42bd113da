pub mod plan;

pub mod facts;

pub mod job;

pub mod drain;

pub mod plan;

pub mod facts;

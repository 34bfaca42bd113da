mod fields;
mod safeguards;
mod schedule;

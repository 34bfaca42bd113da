mod fields;
mod safeguards;

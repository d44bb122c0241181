mod counts;
mod file_type;
mod outside;
mod plain;
mod search;
mod stats;

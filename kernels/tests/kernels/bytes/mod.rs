mod counts;
mod outside;
mod plain;
mod search;
mod stats;

pub mod carving;
mod strings;

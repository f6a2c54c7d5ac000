//! Pull requests on a real Gitea, and on the stand-in for GitHub through the real `gh`.

mod following;
mod host;
mod opening;
mod people;
mod posted_reviews;
mod servers;

//! Deployment tools pass through restamp unchanged: exact rollout counts, and no drift.

mod argo;
mod first_pod;
mod flux;
mod go;
mod health;
mod helm;
mod kubectl;
mod kustomize;
mod opentofu;
mod trial;
mod with_apply;

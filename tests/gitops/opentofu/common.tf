terraform {
  required_providers {
    kubernetes = { source = "registry.terraform.io/hashicorp/kubernetes" }
  }
}

variable "kubeconfig" { type = string }
variable "namespace" { type = string }
variable "level" { type = string }
variable "image" { type = string }
variable "replicas" { type = number }
variable "workloads" { type = set(string) }

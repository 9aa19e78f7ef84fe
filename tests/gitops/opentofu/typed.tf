provider "kubernetes" {
  config_path = var.kubeconfig
  # From docs/gitops.md: ignore_annotations
}

resource "kubernetes_config_map_v1" "app" {
  metadata {
    name      = "app"
    namespace = var.namespace
  }
  data = { level = var.level }
}

resource "kubernetes_deployment_v1" "app" {
  for_each         = var.workloads
  wait_for_rollout = false

  metadata {
    name      = each.key
    namespace = var.namespace
  }
  spec {
    replicas = var.replicas
    selector {
      match_labels = { app = each.key }
    }
    template {
      metadata {
        labels = { app = each.key }
      }
      spec {
        container {
          name  = "app"
          image = var.image
          env_from {
            config_map_ref {
              name = kubernetes_config_map_v1.app.metadata[0].name
            }
          }
        }
      }
    }
  }

  # From docs/gitops.md: ignore_changes
}

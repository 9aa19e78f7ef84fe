provider "kubernetes" {
  config_path = var.kubeconfig
}

resource "kubernetes_manifest" "config" {
  manifest = {
    apiVersion = "v1"
    kind       = "ConfigMap"
    metadata   = { name = "app", namespace = var.namespace }
    data       = { level = var.level }
  }
}

locals {
  pod = {
    containers = [{
      name    = "app"
      image   = var.image
      envFrom = [{ configMapRef = { name = kubernetes_manifest.config.manifest.metadata.name } }]
    }]
  }
}

# No template annotations of its own, so no setting.
resource "kubernetes_manifest" "adopted" {
  manifest = {
    apiVersion = "apps/v1"
    kind       = "Deployment"
    metadata   = { name = "adopted", namespace = var.namespace }
    spec = {
      replicas = var.replicas
      selector = { matchLabels = { app = "adopted" } }
      template = { metadata = { labels = { app = "adopted" } }, spec = local.pod }
    }
  }
}

resource "kubernetes_manifest" "created" {
  count = contains(var.workloads, "created") ? 1 : 0
  manifest = {
    apiVersion = "apps/v1"
    kind       = "Deployment"
    metadata   = { name = "created", namespace = var.namespace }
    spec = {
      replicas = var.replicas
      selector = { matchLabels = { app = "created" } }
      template = {
        metadata = { labels = { app = "created" }, annotations = { "example.com/team" = "shop" } }
        spec     = local.pod
      }
    }
  }

  # From docs/gitops.md: computed_fields
}

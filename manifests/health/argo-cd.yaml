# Makes Argo CD show a change on trial as Progressing, and one that has failed as Degraded.
#
#   kubectl --namespace argocd patch configmap argocd-cm --patch-file manifests/health/argo-cd.yaml
data:
  resource.customizations.health.apps_Deployment: &check |
    local FAILED = {["first-pod-failed"] = true, halted = true, ["rolled-back"] = true}
    local UNDER_WAY = {
      ["first-pod"] = true, ["no-signal"] = true, canary = true, wave = true, reloading = true,
      ["max-rollouts"] = true, ["disruption-budget"] = true, ["cannot-start"] = true,
    }

    local function annotation(object, name)
      return ((object.metadata or {}).annotations or {})["restamp.dev/" .. name] or ""
    end

    -- Argo CD gives a script no JSON parser. A quote inside a string is always escaped.
    local function field(text, name)
      local value = string.match(text, '"' .. name .. '":"(.-[^\\])"') or ""
      return (string.gsub(value, "\\(.)", "%1"))
    end

    local function of_config()
      local status = annotation(obj, "status")
      local waiting = string.match(status, '"waiting":(.*)') or ""
      local reason = field(waiting, "reason")
      if UNDER_WAY[reason] or FAILED[reason] then
        return FAILED[reason] and "Degraded" or "Progressing", field(waiting, "message")
      end
      local last = string.match(status, '"last":(.*)') or ""
      last = string.match(last, '(.-)"firstPod":') or last
      if field(last, "stamp") ~= annotation(obj.spec.template, "checksum") then
        return nil
      end
      local outcome, cause = field(last, "outcome"), field(last, "cause")
      if outcome == "failed" or outcome == "timed-out" then
        return "Degraded", "the rollout failed after " .. cause .. " changed: " .. field(last, "failure")
      elseif outcome == "running" or outcome == "crashing" then
        return "Progressing", cause .. " changed, and its new pods are being watched"
      end
    end

    -- A script replaces Argo CD's own check, so it has to judge the rollout too.
    local function of_rollout()
      local spec, status = obj.spec, obj.status or {}
      local strategy = spec.updateStrategy or {}
      if spec.paused then
        return "Suspended", "it is paused"
      elseif (status.observedGeneration or 0) < obj.metadata.generation then
        return "Progressing", "its controller has yet to see the present spec"
      end
      for _, condition in ipairs(status.conditions or {}) do
        if condition.reason == "ProgressDeadlineExceeded" then
          return "Degraded", "its rollout is past its progress deadline"
        end
      end
      local wanted = spec.replicas or status.desiredNumberScheduled or 0
      local updated = status.updatedReplicas or status.updatedNumberScheduled or 0
      local ready = status.availableReplicas or status.numberAvailable or 0
      local partition = (strategy.rollingUpdate or {}).partition or 0
      if strategy.type ~= "OnDelete" and updated < wanted - partition then
        return "Progressing", updated .. " of " .. wanted .. " pods are up to date"
      elseif obj.kind == "Deployment" and (status.replicas or 0) > updated then
        return "Progressing", "old pods are left"
      elseif ready < wanted and not (obj.kind == "DaemonSet" and strategy.type == "OnDelete") then
        return "Progressing", ready .. " of " .. wanted .. " pods are available"
      end
      return "Healthy", ""
    end

    local status, message = of_rollout()
    local config_status, config_message = of_config()
    if config_status == "Degraded" or (config_status and status ~= "Degraded" and status ~= "Suspended") then
      status, message = config_status, "restamp: " .. config_message
    end
    return {status = status, message = message}
  resource.customizations.health.apps_StatefulSet: *check
  resource.customizations.health.apps_DaemonSet: *check
  # The script needs Lua's string library.
  resource.customizations.useOpenLibs.apps_Deployment: "true"
  resource.customizations.useOpenLibs.apps_StatefulSet: "true"
  resource.customizations.useOpenLibs.apps_DaemonSet: "true"

{{ toYaml .Values.workload }}

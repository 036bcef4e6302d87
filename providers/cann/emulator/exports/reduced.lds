/* A CANN that lacks Mish and graph capture. */
{
  global: acl*;
  local:
    aclnnMish;
    aclnnMishGetWorkspaceSize;
    aclmdlRICaptureBegin;
    aclmdlRICaptureEnd;
    aclmdlRIExecuteAsync;
    aclmdlRIDestroy;
    *;
};
